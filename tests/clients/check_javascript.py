"""The manual's JavaScript, which needs Node.js."""

from tests.docs import pages


def test_each_block_runs_and_prints_what_is_shown(tmp_path, server):
    pages.follow_blocks_tested_by(__file__, tmp_path, server.port)
