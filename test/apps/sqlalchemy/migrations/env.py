from alembic import context
from sqlalchemy import NullPool, create_engine

from database import url
from models import Base

with create_engine(url, poolclass=NullPool).connect() as connection:
    context.configure(connection=connection, target_metadata=Base.metadata)
    with context.begin_transaction():
        context.run_migrations()
