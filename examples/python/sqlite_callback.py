"""SQL that calls Python, and rows by callback: python sqlite_callback.py sqlite3.c"""

import sys

import ferrule

sql = ferrule.load_c(sys.argv[1], define={"SQLITE_OMIT_LOAD_EXTENSION": None})


def shout(context, count, values):
    loud = str(sql.sqlite3_value_text(values[0])).upper()
    sql.sqlite3_result_text(context, loud, -1, sql.SQLITE_TRANSIENT)


def show(_, count, cells, names):
    print({str(names[n]): str(cells[n]) for n in range(count)})
    return 0


opened = sql.new("sqlite3 *")
sql.sqlite3_open(":memory:", opened)
sql.sqlite3_create_function(db := opened[0], "shout", 1, sql.SQLITE_UTF8, None, shout, None, None)
query = "SELECT shout(column1) AS word, column2 AS n FROM (VALUES ('one', 1), ('two', 2))"
if sql.sqlite3_exec(db, query, show, None, None) != sql.SQLITE_OK:
    sys.exit(str(sql.sqlite3_errmsg(db)))
sql.sqlite3_close(db)
