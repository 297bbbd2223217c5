"""Methods against sequences: from folders of results and ground truth to a paper's table."""
