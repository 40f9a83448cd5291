"""Judges solutions to the problems of KernelBench, FlashInfer-Bench and SOL-ExecBench."""
