fetch_jars libs
