set -eu
export ACTIVEMQ_OPTS='-Xms64m -Xmx2g {{.JVMFlags}}'

# After a kill, the distribution's script would take this for a running broker.
rm -f "$ACTIVEMQ_HOME"/data/activemq*.pid

exec activemq console xbean:file:/etc/ferry/activemq.xml
