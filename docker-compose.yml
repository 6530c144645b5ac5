services:
  probserve:
    build:
      context: .
      target: cpu
    image: probserve:cpu
    ports:
      - "127.0.0.1:${PROBSERVE_PORT:-8000}:8000"
    # Each is passed on from your shell, or from a .env file, if it is set there.
    environment:
      - PROBSERVE_API_KEYS
      - PROBSERVE_MEMORY_BUDGET
      - PROBSERVE_THREADS
      - PROBSERVE_WORKERS
    read_only: true
    tmpfs:
      - /tmp
    cap_drop:
      - ALL
    security_opt:
      - no-new-privileges:true
    restart: unless-stopped
    # Longer than PROBSERVE_DRAIN_DELAY, PROBSERVE_TIMEOUT and PROBSERVE_STALL_TIMEOUT together.
    stop_grace_period: 90s
