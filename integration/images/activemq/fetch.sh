fetch_jars lib
# The official image has no javac, but it has this compiler for its web console.
mvn --batch-mode --quiet dependency:copy -Dartifact=org.eclipse.jdt:ecj:3.42.0 -DoutputDirectory=lib/web
javac --release 17 -proc:none -cp 'lib/*' -d classes Launcher.java
