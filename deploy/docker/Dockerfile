# In the repository's root: docker build -f deploy/docker/Dockerfile -t ingot .
ARG BASE=debian:bookworm-20261005-slim@sha256:7c7b2c966bc9ee8cedfeef67e0e279108992c77681fa595db4a9d65c06ccc587

FROM $BASE AS build
RUN apt-get update && apt-get install -y --no-install-recommends make
WORKDIR /src
COPY . .
RUN make wheel

# `--build-context dist=dist` takes a wheel that is already built.
FROM scratch AS dist
COPY --from=build /src/dist/ /

FROM $BASE
RUN apt-get update \
    && apt-get upgrade -y \
    && apt-get install -y --no-install-recommends ca-certificates python3-venv \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home ingot \
    && install -d /models
RUN --mount=from=dist,target=/dist \
    python3 -m venv /opt/ingot \
    && /opt/ingot/bin/pip install --no-cache-dir /dist/*.whl \
    && cp /dist/ingot-*-ffmpeg-source.tar /usr/src/
ENV PATH=/opt/ingot/bin:$PATH

USER 10001:10001
EXPOSE 8000 8001 8002
ENTRYPOINT ["ingot"]
CMD ["serve", "--model-repository", "/models", "--address", "0.0.0.0"]
