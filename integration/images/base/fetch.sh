# The host's own release, because the Java runtime is cut from the host's JDK.
suite=$(. /etc/os-release && echo "$VERSION_CODENAME")
debootstrap --variant=minbase "$suite" rootfs
rm -rf rootfs/var/cache/apt rootfs/var/lib/apt/lists rootfs/usr/share/{doc,locale,man}
tar -C rootfs -cf rootfs.tar .
rm -rf --one-file-system rootfs
