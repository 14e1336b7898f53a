"""Reading a build's sources as one stream of captures.

`discovery` lists the files, `archives` opens zip and tar files, and `source_reader` dispatches each file to
`saved_pages`, `warc` or `dumps`. `page_filter` selects the dump rows to parse.
"""
