-- The queries of the manual of release 0.1.

SET TimeZone = 'UTC';
CREATE VIEW recordings AS FROM 'recordings/*.parquet';
CREATE VIEW segments AS FROM 'segments/*.parquet' SEMI JOIN recordings USING (recording_id);
CREATE VIEW phrases AS FROM 'phrases/*.parquet' SEMI JOIN recordings USING (recording_id);

WITH timed AS (
    SELECT recording_id, deployment, duration_s, epoch(start_time) + utc_offset_s AS local_s
    FROM recordings
    WHERE start_time IS NOT NULL AND gaps IS NULL
), spanned AS (
    SELECT *, unnest(range(floor(local_s / 3600)::BIGINT, ceil((local_s + duration_s) / 3600)::BIGINT)) AS hour
    FROM timed
), effort AS (
    SELECT deployment, hour % 24 AS local_hour,
           sum(least(local_s + duration_s, (hour + 1) * 3600) - greatest(local_s, hour * 3600)) AS recorded_s
    FROM spanned
    GROUP BY ALL
), activity AS (
    SELECT timed.deployment, floor((local_s + start_s) / 3600)::BIGINT % 24 AS local_hour,
           sum(end_s - start_s) AS vocal_s
    FROM segments JOIN timed USING (recording_id)
    GROUP BY ALL
)
SELECT deployment, local_hour, recorded_s / 3600 AS recorded_hours, coalesce(vocal_s, 0) / recorded_s AS vocal_share
FROM effort LEFT JOIN activity USING (deployment, local_hour)
ORDER BY ALL;

WITH found AS (SELECT recording_id, label, count(*) AS n FROM phrases GROUP BY ALL)
SELECT deployment, label, coalesce(sum(n), 0) / sum(duration_s) * 3600 AS per_hour
FROM recordings
CROSS JOIN (SELECT DISTINCT label FROM phrases)
LEFT JOIN found USING (recording_id, label)
WHERE status <> 'failed' AND NOT list_contains(coalesce(unheard_labels, []), label)
GROUP BY ALL
ORDER BY ALL;

SELECT uri, status, problem FROM recordings WHERE status <> 'ok' ORDER BY ALL;
