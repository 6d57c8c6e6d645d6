FROM python:3.11-slim-bookworm

# Java lets the image run its own Neo4j, which `kg demo` does even when NEO4J_URI is set.
RUN apt-get update \
    && apt-get install -y --no-install-recommends default-jre-headless \
    && rm -rf /var/lib/apt/lists/*

COPY . /src
RUN pip install --no-cache-dir /src && useradd --create-home kg

USER kg
WORKDIR /home/kg
ENV KG_HOME=/home/kg/state
ENTRYPOINT ["kg"]
