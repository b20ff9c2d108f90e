# POSTGRES_PASSWORD=$(openssl rand -hex 16) goes into .env. Then `docker compose up -d`, and
# `docker compose exec curvelens curvelens key` prints the key.
services:
  curvelens:
    build:
      context: .
      target: cpu
    environment:
      CURVELENS_DATABASE: postgresql://curvelens@postgres/curvelens
      PGPASSWORD: ${POSTGRES_PASSWORD:?Put POSTGRES_PASSWORD into .env}
    ports:
      - "8000:8000"
      - "8501:8501"
    volumes:
      - data:/data
    depends_on:
      postgres:
        condition: service_healthy
    init: true
    restart: unless-stopped
    stop_grace_period: 75s

  postgres:
    image: postgres:18
    environment:
      POSTGRES_USER: curvelens
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Put POSTGRES_PASSWORD into .env}
    volumes:
      # Keep this name and this path, and set no PGDATA. The image then refuses to start on the data of an older
      # PostgreSQL, where it would otherwise make an empty database. See "Docker" in docs/deployment.md.
      - database:/var/lib/postgresql
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=curvelens]
      interval: 5s
    restart: unless-stopped

volumes:
  data:
  database:
