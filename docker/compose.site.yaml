# Watch a site's cameras:
#   SITE=/srv/shop DEPLOY_TOKEN=... docker compose -f docker/compose.site.yaml up -d
# The folder holds site.yml, the model, and any passwords in site.env. The container's user must
# be able to write there, for the record, the snapshots and the spool.
name: openvino-deploy-site

services:
  site:
    image: openvino-deploy:cpu
    build:
      context: ..
      dockerfile: docker/Dockerfile
      target: cpu
      args:
        BASE: ${BASE:-debian:bookworm-slim}
    command: [run, /site/site.yml, --port, "8000", --watch]
    restart: unless-stopped
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 40s
    ports: ["${PUBLISH:-127.0.0.1:8000}:8000"]
    tmpfs: [/tmp]
    volumes:
      - type: bind
        source: ${SITE:?set SITE to the absolute path of the site's folder}
        target: /site
      - /etc/localtime:/etc/localtime:ro # for the events' times
      - cache:/cache
    env_file:
      - path: ${SITE}/site.env
        required: false
    environment:
      DEPLOY_TOKEN: ${DEPLOY_TOKEN:?set DEPLOY_TOKEN to a long random string}
    logging:
      driver: local # rotates, so that a box left alone does not fill its disk

volumes:
  cache:
