set -eu
. /etc/ferry/env.sh
mkdir -p "$home/conf"
cp /etc/ferry/tools.yml "$home/conf"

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

# A broker that finds no name server reports success, and registers only later.
until (: </dev/tcp/127.0.0.1/9876) 2>/dev/null; do
	kill -0 "$namesrv"
	sleep 0.1
done
"${java[@]}" "${tls[@]}" -Xms256m -Xmx2g org.apache.rocketmq.broker.BrokerStartup -c /etc/ferry/broker.conf &

# The container ends when either server does.
wait -n
