fetch_conda redis-server=8.8.0
