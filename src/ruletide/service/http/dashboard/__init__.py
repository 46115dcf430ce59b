"""The routes of the dashboard's page, and of the answers that only it asks for."""
