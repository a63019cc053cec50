set -eu
node=$1
export RABBITMQ_NODENAME=node$node@localhost
export RABBITMQ_NODE_PORT=700$node
export RABBITMQ_DIST_PORT=710$node
export RABBITMQ_CONFIG_FILE=/tmp/$node.conf
export RABBITMQ_CONFIG_FILES=/etc/ferry/conf.d # None: this hides the image's own.
export RABBITMQ_ADVANCED_CONFIG_FILE=/etc/ferry/advanced.config
export RABBITMQ_ENABLED_PLUGINS_FILE=/tmp/$node.plugins
export RABBITMQ_MNESIA_BASE=/var/lib/rabbitmq/mnesia
export RABBITMQ_LOG_BASE=/var/lib/rabbitmq/log

cat >"$RABBITMQ_CONFIG_FILE" <<END
log.console = true
log.console.use_colors = off
log.file = false
default_user = {{.Admin.Name}}
default_pass = {{.Admin.Password}}

cluster_formation.peer_discovery_backend = classic_config
cluster_formation.classic_config.nodes.1 = node1@localhost
cluster_formation.classic_config.nodes.2 = node2@localhost
cluster_formation.classic_config.nodes.3 = node3@localhost
{{- if .ConsumerTimeout}}
consumer_timeout = {{.ConsumerTimeout.Milliseconds}}
{{- end}}
{{- range .Config}}
{{.}}
{{- end}}
END

# Nodes that start together would each write a cookie of their own.
(umask 077 && flock 9 && { [[ -f ~/.erlang.cookie ]] || echo -n ferry >~/.erlang.cookie; }) 9>/tmp/cookie.lock
ulimit -n 65536 2>/dev/null || ulimit -n "$(ulimit -Hn)"
exec rabbitmq-server
