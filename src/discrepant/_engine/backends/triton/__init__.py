"""Block sums on an NVIDIA GPU, from PyTorch tensors. No n x n array is written, and no sum is atomic.

Each number is split into two float16 halves, so that three tensor-core products give float32's accuracy.
`TRITON_INTERPRET=1` runs the same programs, slowly, on CPU tensors.
"""
