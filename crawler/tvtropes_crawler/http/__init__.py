"""HTTP: a client with size and time limits, robots.txt rules, rate limiting and retries."""
