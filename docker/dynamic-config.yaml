# Makes new search attributes usable at once. It costs a database read each time: leave it out in production.
system.forceSearchAttributesCacheRefreshOnRead:
  - value: true
