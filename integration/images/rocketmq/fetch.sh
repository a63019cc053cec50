fetch_jars lib
