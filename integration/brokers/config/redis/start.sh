exec redis-server /etc/ferry/redis.conf
