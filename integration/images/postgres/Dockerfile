# Stands in for postgres.
FROM ferry-standin/base
COPY conda /opt/conda
RUN useradd --system --create-home --home-dir /var/lib/postgresql postgres
ENV PATH=/opt/conda/bin:$PATH PGDATA=/var/lib/postgresql/18/docker
