"""Batch sizes, limits and timeouts, gathered so that tests can shrink them.

They are not options: users never set them. Code reads each one when it needs it, and not on import.
"""

from dataclasses import dataclass


@dataclass(slots=True)
class Tuning:
    """The values that ruletide runs with. A name that ends in `_s` is in seconds."""

    # The engine
    initial_labels: int = 4096  #: Labels that a new dictionary has room for.
    #: Baskets inserted into the FP-tree at once. Room is made as if they shared no node.
    tree_insert_batch: int = 1 << 14
    labels_per_insert: int = 32  #: Labels are sorted afresh if more than one in this many is new.
    view_block: int = 8192  #: Baskets in each block that a view reads on a thread.
    #: Paths over at most this many items are bit masks, where equal ones are quick to merge.
    max_mask_items: int = 63
    #: Scans of a view for one item's baskets, after which an index of all items is cheaper.
    scans_before_index: int = 16
    bitmap_block_words: int = 1 << 22  #: Words of bitmap that are made for one block of baskets.
    #: Itemsets split into rules at once, so that too many rules are noticed early.
    rule_batch: int = 1 << 16
    subset_batch: int = 1 << 20  #: Subsets listed at once, to test self-sufficient itemsets.
    amount_batch: int = 1 << 19  #: Rules whose amounts are summed at once.
    dense_pair_items: int = 2048  #: The commonest items, whose pairs are counted in a matrix.
    #: Items in all the baskets that a thread reads at once to count pairs, which bounds its memory.
    pair_block_cells: int = 1 << 20
    max_pairs: int = 10_000_000  #: Pairs of items that findings and news may hold at once.
    radix_bits: int = 17  #: Bits in a digit of the radix sort that ranks rules.
    #: Bits of the hash that finds a metric's value among those seen recently.
    recent_value_bits: int = 15

    # The algorithms
    #: The fixed cost of an incremental update. A quicker search is simply repeated.
    min_update_s: float = 0.0004
    #: New candidates that the incremental algorithm makes room for at once.
    candidate_batch: int = 1 << 14
    recount_batch: int = 1 << 15  #: Carried itemsets that a thread recounts at once.
    updates_per_compaction: int = 200  #: Updates after which the carried itemsets are compacted.
    shared_bitmap_words: int = 1 << 19  #: Words for the bitmap rows that infrequent items share.

    # Windows and queries
    clock_quorum: int = 16  #: Sales that must agree before the event clock jumps ahead.
    #: Events staged before they are stored, since a kernel call costs as much as dozens of them.
    max_staged_events: int = 4096
    feed_batch: int = 8192  #: Baskets that the fast path of feeding applies at once.
    min_feed_batch: int = 64  #: Fewer baskets than this are fed one by one.
    #: Unused labels are not removed from the dictionary until this many could go.
    min_label_sweep: int = 1024
    #: It takes this many messages to show what a stream's usual one is like.
    min_typed_messages: int = 48
    #: Messages decoded at once, which keeps their objects in the processor's cache.
    decode_batch: int = 512
    #: Boundaries in a row with no change, after which a gap in time is skipped.
    max_repeated_boundaries: int = 1000
    #: Baskets encoded at once, which keeps their bytes in the processor's cache.
    encode_batch: int = 2048
    #: The most itemsets, and the most rules, that the default thresholds give.
    max_default_results: int = 100_000
    #: Rules and itemsets that the groups of `by` may hold in all, however low `max_patterns` is.
    min_group_budget: int = 20_000_000
    max_trend_steps: int = 100_000  #: A trend of more steps is refused.
    #: Itemsets beyond k at which `top_k` first gives up on a threshold.
    top_k_probe_budget: int = 20_000
    #: With more items than this on a side, one search of everything beats one for each.
    max_targeted_items: int = 64
    #: Itemsets that a search may find beyond its budget, where some are dropped afterwards.
    search_slack: int = 1_000_000

    # Recommending
    dense_model_items: int = 2048  #: The commonest items, among which the model has every weight.
    sparse_neighbours: int = 64  #: The weights that each item has beyond those.
    history_baskets: int = 100  #: A customer's latest baskets that a recommender is given.
    refresh_interval_s: float = 0.25  #: How often the recommender's thread looks at the window.
    #: A change of more baskets is counted only by the thread that fed it, or by the next fit.
    max_catch_up_baskets: int = 10_000
    refit_share: float = 0.02  #: The model is fitted again once this share of the window is new.
    max_model_age_s: float = 300.0  #: After this long, any change is enough for a new fit.
    rest_per_fit: float = 4.0  #: The pause after a fit, as a multiple of the time that it took.

    # Results and state
    export_chunk_rows: int = 1 << 14  #: Rows of a snapshot converted at once.
    json_load_chunk_rows: int = 2048  #: Rows of a JSON snapshot decoded at once.
    max_spare_trie_nodes: int = 1024  #: Unused trie nodes that a packed snapshot may keep.
    segment_baskets: int = 1 << 16  #: Baskets in one stored segment.
    #: Bytes in one stored chunk of a snapshot. This is part of the state's format.
    stored_chunk_bytes: int = 1 << 20

    # The service
    #: Events in a row that show that a stream is past its backfilled history.
    events_past_history: int = 1000
    checkpoint_interval_s: float = 1.0  #: The time between checkpoints.
    shutdown_timeout_s: float = 5.0  #: How long a stop waits for the sinks.
    #: How long the source stays open while intake waits for a sink.
    paused_source_timeout_s: float = 60.0
    #: A service that has made no progress for this long fails its liveness check.
    stuck_after_s: float = 300.0
    #: The longest wait between attempts to reach a source or a sink.
    max_retry_wait_s: float = 30.0
    #: Memory for the history, and for unsent snapshots. Each may pass it by one boundary.
    outbox_memory_bytes: int = 128 << 20
    #: Before the first boundary, the age at which the snapshot behind `/recommend` is replaced.
    recommend_max_age_s: float = 5.0
    page_poll_s: float = 1.0  #: Between the dashboard's requests for the stream's status.
    page_timeout_s: float = 5.0  #: How long it waits for that. A query gets four times as long.
    page_refresh_s: float = 5.0  #: The least age at which it asks about the open window again.
    #: The most items, over all groups, whose trends a saved page holds.
    page_trends: int = 5000
    #: An HTTP answer no larger than this is sent whole, with its length.
    max_unstreamed_bytes: int = 8 << 20
    download_timeout_s: float = 30.0  #: How long a client may read nothing of a streamed answer.

    # Sources and sinks
    broker_timeout_s: int = 5  #: A broker that has not answered for this long counts as down.
    amqp_prefetch: int = 2000  #: Unacknowledged RabbitMQ messages. A quorum queue allows no more.
    #: A Kafka partition is paused while this many of its records wait for the others.
    kafka_max_buffered: int = 50_000
    #: A file that is emptied or deleted this soon after its end was read has lost nothing.
    truncation_grace_s: float = 2.0
    #: A followed file may be absent for this long, as in a rotation, before that is a problem.
    missing_file_grace_s: float = 5.0
    iterable_read_ahead: int = 10_000  #: Events read from a Python iterable ahead of the service.
    stdin_last_line_timeout_s: float = 0.5  #: How long a stop waits for the rest of a line.
    webhook_timeout_s: float = 30.0  #: How long a webhook's receiver may make no progress.

    # Clusters
    cluster_connect_timeout_s: float = 10.0  #: How long to wait for a Dask scheduler.
    #: Items in all the candidates of one round of counting.
    cluster_candidate_items: int = 2_000_000
    #: Items in the baskets that a coordinator fetches at once, to count their customers.
    cluster_customer_items: int = 4_000_000
    #: The wait between rounds, when the shards have nothing to read or can't be reached.
    cluster_idle_wait_s: float = 0.1
    cluster_round_s: float = 0.25  #: How long a shard reads in one round.


tuning = Tuning()
