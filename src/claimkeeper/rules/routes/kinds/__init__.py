"""The kinds of route, as data: where each is served, and which hostnames an object asks for."""
