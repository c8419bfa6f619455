"""C, by way of clang's unoptimised LLVM IR."""
