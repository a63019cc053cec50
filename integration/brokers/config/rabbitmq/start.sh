set -eu
export RABBITMQ_CONFIG_FILE=/etc/ferry/rabbitmq.conf
export RABBITMQ_CONFIG_FILES=/etc/ferry/conf.d # None: this hides the image's own.
export RABBITMQ_ADVANCED_CONFIG_FILE=/etc/ferry/advanced.config
export RABBITMQ_ENABLED_PLUGINS_FILE=/etc/ferry/enabled_plugins
export RABBITMQ_MNESIA_BASE=/var/lib/rabbitmq/mnesia
export RABBITMQ_LOG_BASE=/var/lib/rabbitmq/log

# Every quorum queue keeps files open. Erlang sizes tables by the limit, so it is capped.
ulimit -n 65536 2>/dev/null || ulimit -n "$(ulimit -Hn)"

exec rabbitmq-server
