FROM ferry-standin/base
COPY jre /opt/java/openjdk
ENV JAVA_HOME=/opt/java/openjdk PATH=/opt/java/openjdk/bin:$PATH
# jlink leaves out the class archive that speeds up every JVM start.
RUN java -Xshare:dump
