# Stands in for redis.
FROM ferry-standin/base
COPY conda /opt/conda
RUN useradd --system redis && install -d -o redis /data
ENV PATH=/opt/conda/bin:$PATH
