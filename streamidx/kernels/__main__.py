"""`python -m streamidx.kernels` compiles every kernel that is not in the cache yet."""

from streamidx.kernels.precompile import main

if __name__ == "__main__":
    main()
