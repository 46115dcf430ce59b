"""The plugins that come with ruletide. The core finds them as it finds anyone's."""
