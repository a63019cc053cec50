jlink --no-header-files --no-man-pages --output jre --add-modules \
	java.se,jdk.unsupported,jdk.management,jdk.crypto.ec,jdk.security.auth,jdk.zipfs,jdk.naming.dns
