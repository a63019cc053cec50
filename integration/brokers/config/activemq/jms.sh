# Runs Jms.java, compiling it at first use. The image has no javac, but it has
# the Eclipse compiler for its web console.
set -eu
java=(java -XX:+UseSerialGC -XX:TieredStopAtLevel=1)
lib=$ACTIVEMQ_HOME/lib
(
	flock 9
	if [[ ! -f /tmp/jms/Jms.class ]]; then
		jars=("$lib"/jakarta.jms-api-*.jar "$lib"/activemq-client-*.jar)
		"${java[@]}" -jar "$lib"/web/ecj-*.jar -17 -proc:none -nowarn -d /tmp/jms \
			-cp "$(IFS=:; echo "${jars[*]}")" /etc/ferry/Jms.java >&2
	fi
) 9>/tmp/jms.lock
exec "${java[@]}" -cp "/tmp/jms:$lib/*:$lib/optional/*" Jms tcp://localhost:{{.ContainerPort "openwire"}} "$@"
