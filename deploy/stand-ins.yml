# Builds on the images that deploy/make-stand-ins makes, where none can be pulled:
#
#   docker compose -f docker-compose.yml -f deploy/stand-ins.yml up
x-offline: &offline
  build:
    network: none
    args:
      BUILDER_IMAGE: branchline-stand-in:builder
      PYTHON_IMAGE: branchline-stand-in:python
      REDIS_IMAGE: branchline-stand-in:tools
      COMPILE_KERNELS: ${COMPILE_KERNELS:-yes}

services:
  redis: *offline
  orchestrator: *offline
  node-1: *offline
  node-2: *offline
  node-3: *offline
  trainer:
    <<: *offline
    # PyPI's PyTorch is a 5 GB CUDA build, so it is mounted and not copied into the image.
    environment: {PYTHONPATH: /opt/torch}
    volumes:
      - {type: bind, source: .cache/torch, target: /opt/torch, read_only: true}
