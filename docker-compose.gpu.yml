# A file of its own, because this reservation makes `up` fail on a host with no GPU:
#   docker compose -f docker-compose.yml -f docker-compose.gpu.yml up
services:
  probserve:
    build:
      target: gpu
    image: probserve:gpu
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]
