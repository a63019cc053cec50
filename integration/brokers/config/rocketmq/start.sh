set -eu
home=/home/rocketmq/ferry
java=(
	java -cp "$ROCKETMQ_HOME/lib/*" {{.JVMFlags}}
	-Drocketmq.home.dir="$home" -Duser.home="$home"
	-Drmq.logback.configurationFile=/etc/ferry/logback.xml
)

# The broker writes to its own configuration file.
mkdir -p "$home/conf"
cp /etc/ferry/broker.conf "$home/conf"

# Both servers tell TLS from plain text by a connection's first byte.
tls=(
	-Dtls.server.mode=permissive
	-Dtls.test.mode.enable=false
	-Dtls.server.certPath=/etc/ferry/server.pem
	-Dtls.server.keyPath=/etc/ferry/server-key.pem
	-Dtls.server.authClient=true
	-Dtls.server.trustCertPath=/etc/ferry/ca.pem
	-Dtls.server.need.client.auth={{if .RequireClientCert}}require{{else}}optional{{end}}
)

"${java[@]}" "${tls[@]}" -Xmx256m org.apache.rocketmq.namesrv.NamesrvStartup &
namesrv=$!

# The broker registers as it starts, so the name server comes first.
until (: </dev/tcp/127.0.0.1/9876) 2>/dev/null; do
	kill -0 "$namesrv"
	sleep 0.1
done
"${java[@]}" "${tls[@]}" -Xms256m -Xmx2g org.apache.rocketmq.broker.BrokerStartup -c "$home/conf/broker.conf" &

# The container ends when either server does.
wait -n
