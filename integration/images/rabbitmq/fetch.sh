fetch_conda rabbitmq-server=4.2.5
