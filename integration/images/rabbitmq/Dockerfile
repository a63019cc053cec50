# Stands in for rabbitmq.
FROM ferry-standin/base
COPY conda /opt/conda
RUN useradd --system --create-home --home-dir /var/lib/rabbitmq rabbitmq
ENV PATH=/opt/conda/bin:$PATH HOME=/var/lib/rabbitmq
