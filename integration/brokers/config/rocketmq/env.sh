home=/home/rocketmq/ferry
java=(
	java -cp "$ROCKETMQ_HOME/lib/*" {{.JVMFlags}}
	-Drocketmq.home.dir="$home" -Duser.home="$home"
	-Drmq.logback.configurationFile=/etc/ferry/logback.xml
)
