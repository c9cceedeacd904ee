module snowflaked/api

go 1.22
