"""The `gpueval` command."""
