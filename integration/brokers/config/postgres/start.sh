set -eu
if [[ ! -f $PGDATA/PG_VERSION ]]; then
	initdb --username={{.Admin.Name}} --pwfile=<(echo {{.Admin.Password}}) --encoding=UTF8 --no-sync
	echo 'host all all all scram-sha-256' >>"$PGDATA/pg_hba.conf"
	echo "include '/etc/ferry/postgresql.conf'" >>"$PGDATA/postgresql.conf"
fi
exec postgres
