ARG REDIS_IMAGE=redis:7-bookworm

FROM ${REDIS_IMAGE}
RUN install -d -o redis -g redis /secrets/redis
COPY deploy/redis/start /usr/local/bin/start-redis
USER redis
ENTRYPOINT ["sh", "/usr/local/bin/start-redis"]
