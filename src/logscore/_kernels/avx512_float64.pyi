kernel: object  # a capsule for driver.use_kernels
