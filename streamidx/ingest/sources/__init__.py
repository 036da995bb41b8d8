"""Sources that keep changing. source.py says what they have in common; moves.py finds them after a move.

--watch   folder.py, with change_reports, watched_files, file_updates and growing_table
--tail    tail.py, with rotations, tailed_files, file_cursor, compression and lines
--poll    table.py
--kafka   topic.py, with kafka_settings and kafka_messages
--stdin   pipe.py, with lines
"""
