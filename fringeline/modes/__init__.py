"""The modes. Every module here is imported, and may register one."""
