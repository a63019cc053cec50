. /etc/ferry/env.sh
exec "${java[@]}" -Drocketmq.namesrv.addr=127.0.0.1:9876 org.apache.rocketmq.tools.command.MQAdminStartup "$@" 2>&1
