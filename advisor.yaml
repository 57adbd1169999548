schema:
  migrations: migrations

queries:
  recall:
    sql: queries/recall.sql
    params:
      1: vector
      2: { scope: namespace }
      3: { scope: scope }
      4: { value: 50 }

# These folders hold advisor's own code, which is no part of the example.
ignoreSearches: [src/, bench/]

# Smaller than the defaults, so that the example runs in about a minute.
corpora:
  worst-case: { kind: adversarial, inScope: 600, decoys: 1000 }
  typical: { kind: realistic, rows: 3000, scopes: 20 }

postgres:
  settings: { random_page_cost: 1.1 } # as is usual on SSDs
