"""The file format. Step n takes a file from version n - 1 to version n; a released step never changes."""

from sqlite_utils import Migrations
from streamidx.migrations import v1_initial

migrations = Migrations("streamidx")
migrations(name="v1_initial")(v1_initial.migrate)
