from gpueval.cli.app import main

main()
