-- Give the planner a cheap way to apply the filter first.
CREATE INDEX memories_namespace_status ON memories (namespace, status);
